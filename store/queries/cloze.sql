-- The share of cloze items whose next token starts the answer, or its translation. The unchanged model has no layer.
select artifact, model, text_lang, other_lang, suite, layer,
       avg((outcome = 'answer')::int) as answer,
       avg((outcome = 'translation')::int) as translation,
       avg(p_answer) as p_answer, avg(p_translation) as p_translation, count(*) as items
from cloze
group by all
order by model, text_lang, other_lang, suite, layer nulls first
