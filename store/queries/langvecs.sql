-- The length of each language's vector in the model's space, as a share of a token's norm.
select artifact, model, suite, lang, layer, relative_length
from langvecs
order by model, suite, lang, layer
