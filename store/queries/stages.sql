-- Whether a suite's CE ratio on another language dips by 0.1, and the layers at which the dip is half made and half undone.
select artifact, model, suite, text_lang, shape, depth, falls_at, bottom, rises_at
from stages
where not contains(sae_langs, text_lang)
order by model, suite, text_lang
