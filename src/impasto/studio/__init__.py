"""The browser app for projects and jobs. It calls `api`, and nothing lower."""
