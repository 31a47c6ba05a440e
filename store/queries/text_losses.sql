-- What steering adds to the model's loss on ordinary text in the target language, in nats a token.
select artifact, model, suite, condition, steer_lang, from_lang, method,
       unsteered_loss, loss_change, low, high
from text_losses
order by model, suite, steer_lang, from_lang, condition desc, layer, strength
