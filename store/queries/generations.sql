-- The output for the first source, in each setting.
select artifact, model, suite, task, condition, layer, strength,
       prompt_lang, from_lang, steer_lang, source, output
from generations
qualify task = 'prompt' or row = min(row) over (partition by artifact)
order by model, suite, task, row, prompt_lang, steer_lang, condition desc, layer, strength
