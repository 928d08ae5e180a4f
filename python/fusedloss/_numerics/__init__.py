"""Order statistics and optimisers that know no loss."""
