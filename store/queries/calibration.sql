-- The method chosen for each language, the share of its trial outputs that were good, and its loss.
select artifact, model, suite, task, steer_lang,
       case when matched then 'in it' else 'in others' end as prompts_are,
       coalesce(method, format('layer {} x {:g}', layer, strength)) as method,
       layer, strength, passed, prompts, loss
from calibration
where chosen
order by model, suite, task, steer_lang, matched, layer
