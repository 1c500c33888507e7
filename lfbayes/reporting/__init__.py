"""Results → one HTML page, with its figures as PDF and its tables as LaTeX and ECSV."""
