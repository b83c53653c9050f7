"""What the tests of the viewer and of pages share."""
