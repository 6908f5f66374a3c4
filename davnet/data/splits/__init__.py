"""Dividing a data set into train and val, and recognising its scenes later."""
