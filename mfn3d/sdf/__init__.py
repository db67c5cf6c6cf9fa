"""Distance fields fitted to scans."""
