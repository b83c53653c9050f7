"""Memory, quotas, devices and optional libraries."""
