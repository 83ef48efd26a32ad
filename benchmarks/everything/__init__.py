"""Times every page, route, tool and command on a usual hive, and on one ten times its size."""
