"""Columns as bins: the host's borders, categories and target statistics.

`encoder.encode` is the way in. A *projection* is a categorical column or a combination of such
columns, and a *key* is the hash of a row's category in it. A key that no training row has is
*unseen*.
"""
