-- Each metric over all outputs, from 0 to 100, with its 95% interval.
select artifact, model, suite, task, condition, layer, strength, prompt_lang, steer_lang,
       metric, value, low, high, n
from scores
where subset = 'all'
order by model, suite, task, condition desc, layer, strength, prompt_lang, steer_lang, metric
