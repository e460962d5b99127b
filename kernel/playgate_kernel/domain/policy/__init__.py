"""Cedar policies, and the questions that are put to them."""
