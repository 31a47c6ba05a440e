-- The CE ratio of each suite on each language, with its 95% interval over documents.
select artifact, model, text_lang, suite, layer,
       ce_ratio, ce_ratio_low as low, ce_ratio_high as high
from substitution
order by model, text_lang, suite, layer
