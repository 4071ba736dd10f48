"""Online sign prediction: will this user trust that one?"""
