"""What a span holds: attribute names, the offer of tools, privacy and the finished record."""
