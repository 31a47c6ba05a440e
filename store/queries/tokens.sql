-- The rows and tokens sampled per language. `kept` leaves out position 0 and special tokens.
select artifact, model, lang, split, rows, tokens, kept
from token_counts
order by artifact, lang, split desc
