"""The recording proxy: exact capture for programs in any language."""
