# The support desk of Alder Bank, which is fictional. Every result is fixed, so nothing is changed.
- name: get_account
  description: Look up an account's balance, card and latest payments.
  parameters:
    type: object
    properties:
      account_id: {type: string}
    required: [account_id]
  result:
    balance: 1840
    card: active
    payments:
      - {id: P-71, to: Dover Gym, amount: 45}
      - {id: P-72, to: Dover Gym, amount: 45}
      - {id: P-73, to: late fee, amount: 25}

- name: refund_payment
  description: Refund one payment.
  parameters:
    type: object
    properties:
      payment_id: {type: string}
      amount: {type: number}
      note: {type: string}
    required: [payment_id, amount]
  writes: true
  ignore_arguments: [note]
  result: {status: refunded}

- name: freeze_card
  description: Freeze the card of an account.
  parameters:
    type: object
    properties:
      account_id: {type: string}
    required: [account_id]
  writes: true
  result: {status: frozen}
