"""Online trust prediction and interest profiles for social platforms."""
