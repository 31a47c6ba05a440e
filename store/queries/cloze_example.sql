-- The next token for one item, per substituted layer. Bytes that are part of a character show as \xe4.
select distinct model, coalesce(layer::text, 'none') as substituted, layer,
       suite || ' on ' || answer as suite_and_answer, token
from cloze
qualify item = min(item) over (partition by model, text_lang)
order by model, layer nulls first, suite_and_answer
