-- Lines in a wrong language, which fail lpr, and lines with English words, which fail wpr. These are the first 1,000, without the controls random and wrong; the table `confusions` has all.
select artifact, model, suite, task, length, condition, layer, strength::text as strength,
       prompt_lang, steer_lang, row, line_number,
       coalesce('English: ' || english_words, detected_lang) as found, line
from confusions
where condition not in ('random', 'wrong')
order by condition != 'steered',
         row_number() over (
             partition by artifact, condition, layer, strength, steer_lang, metric
             order by row, prompt_lang, line_number
         ),
         artifact, condition, layer, confusions.strength, steer_lang, metric
limit 1000
