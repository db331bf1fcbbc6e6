"""Ways of modelling curves and fields."""
