-- The output for a task's first source, or for the first free prompts, in each setting.
select artifact, model, suite, task, condition, method, layer, strength,
       prompt_lang, from_lang, steer_lang, source, output
from generations
qualify dense_rank() over (partition by artifact order by row) <= if(task = 'prompt', 5, 1)
order by model, suite, task, row, prompt_lang, steer_lang, condition desc, layer, strength
