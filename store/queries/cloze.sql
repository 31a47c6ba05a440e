-- The share of cloze items whose next token starts the answer, or its translation. A token that is only a part of a character counts as neither.
select artifact, model, text_lang, other_lang, suite, layer,
       avg((outcome = 'answer')::int) as answer,
       avg((outcome = 'translation')::int) as translation,
       avg((outcome = 'partial')::int) as partial,
       avg(p_answer) as p_answer, avg(p_translation) as p_translation, count(*) as items
from cloze
group by all
order by model, text_lang, other_lang, suite, layer nulls first
