"""Finding the people, or other units that no split may divide, whatever their column is called."""
