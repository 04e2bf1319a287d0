"""The life of the process: the last flush at exit or on SIGTERM, and handing `init`'s settings to workers."""
