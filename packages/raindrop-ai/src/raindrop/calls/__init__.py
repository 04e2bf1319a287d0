"""One model call: begin it, tap its stream, read it and record it."""
