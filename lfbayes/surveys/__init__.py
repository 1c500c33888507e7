"""What was observed: bands, selection, catalogues, surveys, samples and their cards."""
