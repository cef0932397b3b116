"""Pure functions on dependency trees."""
