-- The setting chosen for each language, and the share of its calibration outputs that were good.
select artifact, model, suite, task, steer_lang, layer, strength, passed, prompts
from calibration
where chosen
order by model, suite, task, steer_lang, layer
