"""The STAPLE task: generating candidate translations, and selecting the set with the best weighted F1.

Read selector.py first. It builds a pool for each prompt (candidates.py) from n-best lists and rule-based
rewrites (rewriter.py), estimates each candidate's probability of acceptance (estimator.py), and keeps a
subset (selection.py).
"""
