"""What a comparison found: its record, table, figure and files."""
