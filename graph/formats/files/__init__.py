"""Files and folders: telling formats apart, reading safely and writing atomically."""
