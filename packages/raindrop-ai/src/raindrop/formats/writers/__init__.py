"""From neutral messages, parameters and tools to a request body. Each module has the name of its format's reader.

Writers are pure, and capture never imports them.
"""
