"""Model families as adapters: each is a table of weight names and some switches for our one Transformer.

To add a family, describe it as a `Family` in a module beside bart.py, and list it here.
"""

from creole_mt.interop.families.bart import BART, M2M_100, MBART
from creole_mt.interop.families.marian import MARIAN
from creole_mt.interop.families.t5 import MT5, T5

# By the `model_type` of a transformers config.
FAMILIES = {family.model_type: family for family in (MBART, M2M_100, MARIAN, BART, T5, MT5)}
