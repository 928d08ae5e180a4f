"""`fusedloss bench`: our calls beside the same job in other libraries."""
