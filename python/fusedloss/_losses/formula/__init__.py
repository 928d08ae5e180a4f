"""A user's formula as data: how it is traced, stored, understood and differentiated."""
