"""The keys that group rows: read from any library, numbered, compared between batches and stored.

A *key* is one column of `groups`, a *label* is one of its values, and a *code* is an integer that
stands for a row's labels in all the keys.
"""

from fusedloss._pipelines._keys._labels import Labels
from fusedloss._pipelines._keys._read import Coded, key_columns, labelled_keys, read_groups
from fusedloss._pipelines._keys._stored import read_keys, require_json_labels, write_keys
from fusedloss._pipelines._keys._table import Keys
from fusedloss._pipelines._keys._types import KeyType, KeyTypes, common_types

__all__ = [
    "Coded",
    "KeyType",
    "KeyTypes",
    "Keys",
    "Labels",
    "common_types",
    "key_columns",
    "labelled_keys",
    "read_groups",
    "read_keys",
    "require_json_labels",
    "write_keys",
]
