"""What every domain needs to get its data: downloads, table readers and fixed draws."""
