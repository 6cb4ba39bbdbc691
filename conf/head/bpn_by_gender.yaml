defaults:
  - bpn_vote@expert
  - threshold@router
  - _self_

_target_: ser.heads.by_gender.ByGender
