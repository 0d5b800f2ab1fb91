"""What stands behind `SFA`: rows into blocks, blocks into moments, moments into features."""
