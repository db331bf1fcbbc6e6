"""Learn an expensive simulator from as few runs as possible."""
