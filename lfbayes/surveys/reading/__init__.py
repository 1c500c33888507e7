"""The files behind a card: finding them, reading their tables, and mapping their columns."""
