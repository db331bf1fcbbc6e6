"""What the user declares, and the files that hold it. Units, log scales and names end here."""
