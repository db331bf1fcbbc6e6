"""Ways for other libraries to use the engine. Each module needs the extra of its name."""
