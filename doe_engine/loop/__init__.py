"""The campaign: asking for runs, recording them, and the model that they give."""
