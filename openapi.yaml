openapi: 3.1.0
info:
  title: threadkeep
  description: The conversation memory of LLM applications. Times are Unix milliseconds.
  license:
    name: MIT
    identifier: MIT
  version: 0.1.0
paths:
  /healthz:
    get:
      tags:
      - service
      summary: Whether the process is alive
      operationId: health
      parameters: []
      responses:
        '200':
          description: It is
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /metrics:
    get:
      tags:
      - service
      summary: Prometheus metrics
      operationId: metrics
      parameters: []
      responses:
        '200':
          description: The metrics
          content:
            application/openmetrics-text:
              schema:
                type: string
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /readyz:
    get:
      tags:
      - service
      summary: Whether the store answers
      operationId: readiness
      parameters: []
      responses:
        '200':
          description: It does
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/users/{userId}:
    delete:
      tags:
      - transfer
      summary: 'Erase a user: sessions, archive and memories'
      operationId: erase_user
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: How much was erased
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Erased'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/export:
    get:
      tags:
      - transfer
      summary: Export all of a user's data as JSON Lines
      operationId: export_user
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: A line for each session, then one for each memory
          content:
            application/x-ndjson:
              schema:
                type: string
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/import:
    post:
      tags:
      - transfer
      summary: Import a file of sessions, in any known form
      operationId: import
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: onConflict
        in: query
        required: false
        schema:
          type: string
          description: What happens to an id that is taken.
          enum:
          - skip
          - replace
      requestBody:
        content:
          application/octet-stream:
            schema:
              type: string
        required: true
      responses:
        '200':
          description: What became of each item
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ImportReport'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/memories:
    get:
      tags:
      - memories
      summary: List a user's memories, newest first
      operationId: list_memories
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          format: int32
          default: 50
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `nextCursor` of the page before.
        required: false
        schema:
          type: string
      - name: tag
        in: query
        description: Only memories with this tag.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page of memories
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MemoryPage'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    post:
      tags:
      - memories
      summary: Add a memory
      operationId: add_memory
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewMemory'
        required: true
      responses:
        '201':
          description: The new memory
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Memory'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/memories/{memoryId}:
    get:
      tags:
      - memories
      summary: Read a memory
      operationId: get_memory
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: memoryId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The memory
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Memory'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    put:
      tags:
      - memories
      summary: Replace a memory, or create it under this id
      operationId: put_memory
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: memoryId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewMemory'
        required: true
      responses:
        '200':
          description: The replaced memory
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Memory'
        '201':
          description: The new memory
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Memory'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    delete:
      tags:
      - memories
      summary: Delete a memory
      operationId: delete_memory
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: memoryId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '204':
          description: It is gone, or never was
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/openai/conversations:
    post:
      tags:
      - openai
      summary: Create a conversation
      operationId: create_conversation
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/NewConversation'
              - type: 'null'
      responses:
        '200':
          description: The new conversation
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Conversation'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/openai/conversations/{sessionId}:
    get:
      tags:
      - openai
      summary: Read a conversation
      operationId: get_conversation
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The conversation
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Conversation'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    post:
      tags:
      - openai
      summary: Replace a conversation's metadata
      operationId: update_conversation
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ConversationUpdate'
        required: true
      responses:
        '200':
          description: The conversation
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Conversation'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    delete:
      tags:
      - openai
      summary: Delete a conversation and its items
      operationId: delete_conversation
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: It is gone
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DeletedConversation'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/openai/conversations/{sessionId}/items:
    get:
      tags:
      - openai
      summary: List a conversation's items
      operationId: list_items
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: limit
        in: query
        description: A page holds at most 1,000, however many are asked for.
        required: false
        schema:
          type: integer
          format: int64
          default: 20
          minimum: 1
      - name: order
        in: query
        description: Newest first (`desc`) by default.
        required: false
        schema:
          type: string
          enum:
          - asc
          - desc
      - name: after
        in: query
        description: The items that follow this one in that order.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page of items
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ItemList'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    post:
      tags:
      - openai
      summary: Add items to a conversation
      operationId: create_items
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewItems'
        required: true
      responses:
        '200':
          description: The new items, in the order sent
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ItemList'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/openai/conversations/{sessionId}/items/{itemId}:
    get:
      tags:
      - openai
      summary: Read one item
      operationId: get_item
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: itemId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The item
          content:
            application/json:
              schema:
                type: object
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    delete:
      tags:
      - openai
      summary: Delete one item
      operationId: delete_item
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: itemId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The conversation
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Conversation'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/search:
    post:
      tags:
      - memories
      summary: Search a user's memories and messages
      operationId: search
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Search'
        required: true
      responses:
        '200':
          description: The best hits
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SearchResult'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions:
    get:
      tags:
      - sessions
      summary: List a user's sessions, last active first
      operationId: list_sessions
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          format: int32
          default: 20
          maximum: 200
          minimum: 1
      - name: cursor
        in: query
        description: The `nextCursor` of the page before.
        required: false
        schema:
          type: string
      - name: tag
        in: query
        description: Only sessions with this tag.
        required: false
        schema:
          type: string
      - name: archived
        in: query
        description: '`true` lists the archived sessions in place of the others, and `any` lists both.'
        required: false
        schema:
          type: string
          enum:
          - 'false'
          - 'true'
          - any
      responses:
        '200':
          description: A page of sessions
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SessionList'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    post:
      tags:
      - sessions
      summary: Create a session
      operationId: create_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/NewSession'
              - type: 'null'
      responses:
        '201':
          description: The new session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}:
    get:
      tags:
      - sessions
      summary: Read a session with its newest entries
      operationId: get_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: limit
        in: query
        description: How many of the newest entries; by default the window's `maxMessages`, or 50.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 0
      - name: touch
        in: query
        description: '`false` reads without sliding the expiry.'
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: The session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SessionWithEntries'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    delete:
      tags:
      - sessions
      summary: Delete a session
      operationId: delete_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '204':
          description: It is gone, or never was
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    patch:
      tags:
      - sessions
      summary: Change a session's settings
      operationId: patch_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      - name: ifRevision
        in: query
        description: Refuse with 409 unless this is the session's `revision`.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SessionPatch'
        required: true
      responses:
        '200':
          description: The session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/archive:
    post:
      tags:
      - archive
      summary: Archive a session, which then never expires
      operationId: archive_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The archived session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/context:
    get:
      tags:
      - context
      summary: 'Get the next prompt: valid, within its limits, and stable'
      operationId: get_context
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: maxTokens
        in: query
        description: A hard limit, which covers `system` and `recalled`. The window's by default.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 1
      - name: maxMessages
        in: query
        description: |-
          Pinned messages included. It never cuts into the newest turn. The window's by default;
          if that is unset too, 50 unless there is a `maxTokens`.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 1
      - name: maxResultTokens
        in: query
        description: Clips longer tool results to this many tokens, in the view only.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 1
      - name: beforeUser
        in: query
        description: |-
          `true` says that you will add a user message to this prompt. The last stored turn is then
          an old one: its open calls are abandoned, it can be cut, and it never causes a 422.
        required: false
        schema:
          type: boolean
      - name: inline
        in: query
        description: '`true` folds the pinned messages and `system` into one leading system message.'
        required: false
        schema:
          type: boolean
      - name: explain
        in: query
        description: '`true` adds `sent`.'
        required: false
        schema:
          type: boolean
      - name: stable
        in: query
        description: '`false` fills the window to the brim, at the cost of the provider''s prompt cache.'
        required: false
        schema:
          type: boolean
      - name: recall
        in: query
        description: How many search hits for the newest user message to add, from outside the window.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 0
      - name: touch
        in: query
        description: '`false` reads without sliding the expiry, and without making the summary follow these limits.'
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: The prompt
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Context'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/export:
    get:
      tags:
      - transfer
      summary: Export a session as one JSON document
      operationId: export_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The session with all its entries
          content:
            application/json:
              schema:
                type: object
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/fork:
    post:
      tags:
      - sessions
      summary: Copy a session, up to a message
      operationId: fork_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/ForkRequest'
              - type: 'null'
      responses:
        '201':
          description: The new session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/messages:
    get:
      tags:
      - messages
      summary: Read a page of the transcript, the newest by default
      operationId: list_messages
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          format: int32
          default: 50
          maximum: 1000
          minimum: 1
      - name: before
        in: query
        description: The page that ends just before this seq.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: after
        in: query
        description: The page that starts just after this seq; 0 for the first.
        required: false
        schema:
          type: integer
          format: int64
          minimum: 0
      - name: outline
        in: query
        description: '`true` adds to each entry an `outline`: its role and its parts, in one form for every shape.'
        required: false
        schema:
          type: boolean
      - name: touch
        in: query
        description: '`false` reads without sliding the expiry.'
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: The page, oldest first
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OutlinedPage'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    put:
      tags:
      - messages
      summary: Replace the transcript, creating the session if it is absent
      operationId: replace_messages
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ReplaceRequest'
        required: true
      responses:
        '200':
          description: They are stored
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/WriteResult'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    post:
      tags:
      - messages
      summary: Append messages, replacing in place those whose ids are stored
      operationId: append_messages
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AppendRequest'
        required: true
      responses:
        '200':
          description: They are stored
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/WriteResult'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    delete:
      tags:
      - messages
      summary: Remove messages from the end, by one of `from`, `last` and `all`
      operationId: remove_messages
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      - name: from
        in: query
        description: The message with this id, and all after it.
        required: false
        schema:
          type: string
      - name: last
        in: query
        description: This many of the newest, which are answered with.
        required: false
        schema:
          type: integer
          format: int32
          minimum: 0
      - name: all
        in: query
        description: '`true` clears the transcript.'
        required: false
        schema:
          type: boolean
      - name: ifVersion
        in: query
        description: Refuse with 409 unless this is the session's `version`.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: They are gone
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Removed'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/messages/{messageId}:
    get:
      tags:
      - messages
      summary: Read one message
      operationId: get_message
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: messageId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: touch
        in: query
        description: '`false` reads without sliding the expiry.'
        required: false
        schema:
          type: boolean
      responses:
        '200':
          description: The entry
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Entry'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    delete:
      tags:
      - messages
      summary: Remove one message
      operationId: delete_message
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: messageId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      - name: ifVersion
        in: query
        description: Refuse with 409 unless this is the session's `version`.
        required: false
        schema:
          type: string
      responses:
        '204':
          description: It is gone
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    patch:
      tags:
      - messages
      summary: Replace one message, or merge into its `meta`
      operationId: patch_message
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: messageId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      - name: ifVersion
        in: query
        description: Refuse with 409 unless this is the session's `version`.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/EntryPatch'
        required: true
      responses:
        '200':
          description: The entry
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Entry'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/restore:
    post:
      tags:
      - archive
      summary: Clear a session's `archived` flag
      operationId: restore_session
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
  /v1/users/{userId}/sessions/{sessionId}/summary:
    put:
      tags:
      - context
      summary: Store a summary of your own
      operationId: put_summary
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewSummary'
        required: true
      responses:
        '200':
          description: The session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
    post:
      tags:
      - context
      summary: Have the configured model bring the summary up to date, and wait for it
      operationId: summarize
      parameters:
      - name: userId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: sessionId
        in: path
        required: true
        schema:
          type: string
          minLength: 1
      - name: Idempotency-Key
        in: header
        description: For ten minutes, a repeat with this key changes nothing and gets the first answer.
        required: false
        schema:
          type: string
          minLength: 1
      responses:
        '200':
          description: The session
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Session'
        default:
          description: A problem
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
components:
  schemas:
    AppendRequest:
      type: object
      description: Takes `messages` or `entries`.
      properties:
        messages:
          type:
          - array
          - 'null'
          items:
            type: object
        entries:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/NewEntry'
        create:
          type:
          - boolean
          - 'null'
          description: Create the session if it is absent.
        rewind:
          type:
          - boolean
          - 'null'
          description: Drop whatever follows the batch's last known entry.
        ifVersion:
          type:
          - string
          - 'null'
          description: Refuse with 409 unless this is the session's `version`.
        context:
          oneOf:
          - $ref: '#/components/schemas/ContextOptions'
            description: Answer with the next prompt too, made with these options.
          - type: 'null'
      additionalProperties: false
    Context:
      type: object
      description: What to send to the model next.
      required:
      - system
      - summary
      - recalled
      - messages
      - tokens
      - version
      - omitted
      - unsummarized
      - repairs
      - warnings
      properties:
        system:
          type:
          - string
          - 'null'
          description: The session's `systemPrompt`, then its summary.
        summary:
          oneOf:
          - $ref: '#/components/schemas/Summary'
          - type: 'null'
        recalled:
          type: array
          items:
            $ref: '#/components/schemas/Hit'
        messages:
          type: array
          items:
            type: object
          description: For the provider, as they are.
        tokens:
          type: integer
          format: int64
          description: Of `system`, `recalled` and `messages`.
          minimum: 0
        version:
          type: string
        omitted:
          type: integer
          format: int32
          description: How many stored messages are left out.
          minimum: 0
        unsummarized:
          oneOf:
          - $ref: '#/components/schemas/Unsummarized'
          - type: 'null'
        repairs:
          type: array
          items:
            $ref: '#/components/schemas/Repair'
        warnings:
          type: array
          items:
            $ref: '#/components/schemas/Warning'
        sent:
          type: array
          items:
            $ref: '#/components/schemas/Sent'
          description: 'With `explain=true`: the stored messages that are sent, oldest first.'
        degraded:
          type: string
          description: 'With `recall`: why the search could not be made in full.'
    ContextOptions:
      type: object
      properties:
        maxTokens:
          type:
          - integer
          - 'null'
          format: int32
          description: A hard limit, which covers `system` and `recalled`. The window's by default.
          minimum: 1
        maxMessages:
          type:
          - integer
          - 'null'
          format: int32
          description: |-
            Pinned messages included. It never cuts into the newest turn. The window's by default;
            if that is unset too, 50 unless there is a `maxTokens`.
          minimum: 1
        maxResultTokens:
          type:
          - integer
          - 'null'
          format: int32
          description: Clips longer tool results to this many tokens, in the view only.
          minimum: 1
        beforeUser:
          type:
          - boolean
          - 'null'
          description: |-
            `true` says that you will add a user message to this prompt. The last stored turn is then
            an old one: its open calls are abandoned, it can be cut, and it never causes a 422.
        inline:
          type:
          - boolean
          - 'null'
          description: '`true` folds the pinned messages and `system` into one leading system message.'
        explain:
          type:
          - boolean
          - 'null'
          description: '`true` adds `sent`.'
        stable:
          type:
          - boolean
          - 'null'
          description: '`false` fills the window to the brim, at the cost of the provider''s prompt cache.'
        recall:
          type:
          - integer
          - 'null'
          format: int32
          description: How many search hits for the newest user message to add, from outside the window.
          minimum: 0
        touch:
          type:
          - boolean
          - 'null'
          description: '`false` reads without sliding the expiry, and without making the summary follow these limits.'
      additionalProperties: false
    Conversation:
      type: object
      required:
      - id
      - object
      - created_at
      - metadata
      properties:
        id:
          type: string
          description: The session's id.
        object:
          type: string
          example: conversation
        created_at:
          type: integer
          format: int64
          description: Unix seconds.
          minimum: 0
        metadata:
          type: object
    ConversationUpdate:
      type: object
      properties:
        metadata:
          type:
          - object
          - 'null'
          description: Replaces the conversation's; `null` clears it.
      additionalProperties: false
    DeletedConversation:
      type: object
      required:
      - id
      - object
      - deleted
      properties:
        id:
          type: string
        object:
          type: string
          example: conversation.deleted
        deleted:
          type: boolean
    Entry:
      type: object
      description: One message in its envelope.
      required:
      - id
      - seq
      - createdAt
      - tokens
      - meta
      - message
      properties:
        id:
          type: string
        seq:
          type: integer
          format: int32
          description: Gives the order. A session never reuses one.
          minimum: 0
        createdAt:
          type: integer
          format: int64
          minimum: 0
        tokens:
          type: integer
          format: int32
          minimum: 0
        meta:
          type: object
        message:
          type: object
    EntryPage:
      type: object
      required:
      - entries
      - hasMore
      properties:
        entries:
          type: array
          items:
            $ref: '#/components/schemas/Entry'
        hasMore:
          type: boolean
          description: Whether more lie in the direction of the paging.
    EntryPatch:
      type: object
      properties:
        message:
          type:
          - object
          - 'null'
          description: Replaces the message.
        meta:
          type:
          - object
          - 'null'
          description: Merged into the entry's; `null` clears it.
        tokens:
          type:
          - integer
          - 'null'
          format: int32
          description: Used in place of the service's own count.
          minimum: 0
      additionalProperties: false
    Erased:
      type: object
      required:
      - sessions
      - memories
      properties:
        sessions:
          type: integer
          format: int64
          description: Archived ones included.
          minimum: 0
        memories:
          type: integer
          format: int32
          minimum: 0
    ForkRequest:
      type: object
      properties:
        sessionId:
          type:
          - string
          - 'null'
          description: Of the new session; minted if absent.
        through:
          type:
          - string
          - 'null'
          description: The id of the last message to copy; the newest by default.
      additionalProperties: false
    Hit:
      type: object
      required:
      - kind
      - id
      - text
      - score
      - createdAt
      properties:
        kind:
          $ref: '#/components/schemas/HitKind'
        id:
          type: string
        sessionId:
          type: string
        text:
          type: string
        score:
          type: number
          format: float
          description: The cosine for a search by vector alone. Otherwise it compares within one answer only.
        createdAt:
          type: integer
          format: int64
          minimum: 0
    HitKind:
      type: string
      enum:
      - message
      - memory
    ImportFailure:
      type: object
      required:
      - code
      - detail
      properties:
        code:
          type: string
        detail:
          type: string
    ImportReport:
      type: object
      required:
      - imported
      - skipped
      - failed
      - results
      properties:
        imported:
          type: integer
          format: int64
          minimum: 0
        skipped:
          type: integer
          format: int64
          minimum: 0
        failed:
          type: integer
          format: int64
          minimum: 0
        results:
          type: array
          items:
            $ref: '#/components/schemas/ImportResult'
          description: In the order of the file. After the first 200,000, failures only.
    ImportResult:
      type: object
      required:
      - index
      - line
      - status
      properties:
        index:
          type: integer
          format: int64
          description: Its place in the file, from 0.
          minimum: 0
        line:
          type: integer
          format: int64
          description: The line that it starts on, from 1.
          minimum: 0
        sessionId:
          type: string
        memoryId:
          type: string
        status:
          $ref: '#/components/schemas/ImportStatus'
        error:
          $ref: '#/components/schemas/ImportFailure'
          description: Why it failed.
    ImportStatus:
      type: string
      enum:
      - imported
      - skipped
      - failed
    ItemList:
      type: object
      required:
      - object
      - data
      - first_id
      - last_id
      - has_more
      properties:
        object:
          type: string
          example: list
        data:
          type: array
          items:
            type: object
        first_id:
          type:
          - string
          - 'null'
        last_id:
          type:
          - string
          - 'null'
        has_more:
          type: boolean
    Memory:
      type: object
      description: Something to keep about a user. It does not expire.
      required:
      - id
      - text
      - tags
      - metadata
      - createdAt
      properties:
        id:
          type: string
        text:
          type: string
        tags:
          type: array
          items:
            type: string
        metadata:
          type: object
        createdAt:
          type: integer
          format: int64
          minimum: 0
        vector:
          type: array
          items:
            type: number
            format: float
          description: Only one that the caller gave.
        vectorModel:
          type: string
          description: The model that was configured when `vector` was given. It is used under that model only.
    MemoryPage:
      type: object
      required:
      - memories
      - nextCursor
      properties:
        memories:
          type: array
          items:
            $ref: '#/components/schemas/Memory'
          description: Newest first.
        nextCursor:
          type:
          - string
          - 'null'
    NewConversation:
      type: object
      properties:
        items:
          type:
          - array
          - 'null'
          items:
            type: object
          default: null
        metadata:
          type:
          - object
          - 'null'
        safety_identifier:
          type:
          - string
          - 'null'
          description: Accepted, and not kept.
          default: null
      additionalProperties: false
    NewEntry:
      type: object
      description: A message in an envelope of the caller's choosing.
      required:
      - message
      properties:
        id:
          type:
          - string
          - 'null'
          description: An id that is stored already replaces that entry in place.
        message:
          type: object
        meta:
          type:
          - object
          - 'null'
        tokens:
          type:
          - integer
          - 'null'
          format: int32
          description: Used in place of the service's own count.
          minimum: 0
        createdAt:
          type:
          - integer
          - 'null'
          format: int64
          minimum: 0
        seq:
          type:
          - integer
          - 'null'
          format: int64
          description: Ignored, so that an entry which was read can be sent back as it is.
          minimum: 0
        outline:
          type:
          - object
          - 'null'
          description: Ignored, as `seq` is.
      additionalProperties: false
    NewItems:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
      additionalProperties: false
    NewMemory:
      type: object
      required:
      - text
      properties:
        text:
          type: string
        id:
          type:
          - string
          - 'null'
          description: Minted if absent.
        tags:
          type:
          - array
          - 'null'
          items:
            type: string
        metadata:
          type:
          - object
          - 'null'
        vector:
          type:
          - array
          - 'null'
          items:
            type: number
            format: float
          description: Used in place of the embedding of `text`.
      additionalProperties: false
    NewSession:
      type: object
      properties:
        sessionId:
          type:
          - string
          - 'null'
          description: Minted if absent.
        title:
          type:
          - string
          - 'null'
        tags:
          type:
          - array
          - 'null'
          items:
            type: string
        metadata:
          type:
          - object
          - 'null'
        systemPrompt:
          type:
          - string
          - 'null'
        window:
          oneOf:
          - $ref: '#/components/schemas/WindowPatch'
          - type: 'null'
        ttlSeconds:
          oneOf:
          - $ref: '#/components/schemas/Ttl'
          - type: 'null'
        messages:
          type:
          - array
          - 'null'
          items:
            type: object
        entries:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/NewEntry'
      additionalProperties: false
    NewSummary:
      type: object
      required:
      - text
      - throughSeq
      properties:
        text:
          type: string
        throughSeq:
          $ref: '#/components/schemas/u32'
          description: The last message that the text covers.
        ifVersion:
          type:
          - string
          - 'null'
          description: Refuse with 409 unless this is the session's `version`.
      additionalProperties: false
    Outline:
      type: object
      description: What a message holds, in one form for every shape.
      required:
      - role
      - parts
      properties:
        role:
          $ref: '#/components/schemas/OutlineRole'
        parts:
          type: array
          items:
            $ref: '#/components/schemas/OutlinePart'
    OutlinePart:
      type: object
      required:
      - kind
      - tool
      - text
      properties:
        kind:
          $ref: '#/components/schemas/OutlinePartKind'
        tool:
          type:
          - string
          - 'null'
          description: The tool's name, if the part gives it.
        text:
          type: string
          description: An ellipsis stands for any base64.
    OutlinePartKind:
      type: string
      description: '`data` is an attachment, or anything else that is not words.'
      enum:
      - text
      - reasoning
      - call
      - result
      - data
    OutlineRole:
      type: string
      description: A tool's results are `tool` under any role.
      enum:
      - system
      - user
      - assistant
      - tool
      - unknown
    OutlinedEntry:
      allOf:
      - $ref: '#/components/schemas/Entry'
      - type: object
        properties:
          outline:
            $ref: '#/components/schemas/Outline'
            description: With `outline=true` only.
    OutlinedPage:
      type: object
      required:
      - entries
      - hasMore
      properties:
        entries:
          type: array
          items:
            $ref: '#/components/schemas/OutlinedEntry'
        hasMore:
          type: boolean
          description: Whether more lie in the direction of the paging.
    Overflow:
      type: string
      description: What happens to messages that have left the window.
      enum:
      - keep
      - drop
    Problem:
      type: object
      description: An error, as RFC 9457 describes.
      required:
      - type
      - title
      - status
      - code
      - detail
      properties:
        type:
          type: string
        title:
          type: string
        status:
          type: integer
          format: int32
          minimum: 0
        code:
          type: string
          description: 'Stable: the one to branch on.'
        detail:
          type: string
          description: Names the cause and the cure.
        neededTokens:
          type: integer
          format: int64
          description: 'With `budget_too_small`: the least `maxTokens` that would do.'
          minimum: 0
    Ranking:
      type: string
      enum:
      - keyword
      - vector
      - hybrid
    Removed:
      type: object
      required:
      - removed
      - version
      properties:
        removed:
          type: integer
          format: int32
          minimum: 0
        version:
          type: string
        entries:
          type: array
          items:
            $ref: '#/components/schemas/Entry'
          description: With `last` only.
        hasMore:
          type: boolean
          description: 'With `last` only: whether older ones were removed too, and did not fit in the answer.'
    Repair:
      type: object
      description: An entry that was left out or changed, in the view only.
      required:
      - id
      - reason
      properties:
        id:
          type: string
        reason:
          $ref: '#/components/schemas/RepairReason'
    RepairReason:
      type: string
      description: Why a message, or a part of it, was left out or changed.
      enum:
      - abandoned_call
      - orphaned_result
      - stranded_reasoning
      - stale_thinking
      - empty_content
      - clipped_result
      - clipped_message
      - before_first_user_message
      - moved
      - merged
      - late_result
      - moved_signature
      - invalid_arguments
      - empty_result
      - repeated_id
      - extra_cache_mark
    ReplaceRequest:
      type: object
      description: Takes `messages` or `entries`.
      properties:
        messages:
          type:
          - array
          - 'null'
          items:
            type: object
        entries:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/NewEntry'
        ifVersion:
          type:
          - string
          - 'null'
          description: Refuse with 409 unless this is the session's `version`.
        context:
          oneOf:
          - $ref: '#/components/schemas/ContextOptions'
            description: Answer with the next prompt too, made with these options.
          - type: 'null'
      additionalProperties: false
    Search:
      type: object
      properties:
        query:
          type:
          - string
          - 'null'
        vector:
          type:
          - array
          - 'null'
          items:
            type: number
            format: float
          description: Used in place of the embedding of `query`.
        limit:
          type:
          - integer
          - 'null'
          format: int32
          default: 10
          maximum: 1000
          minimum: 1
        scope:
          oneOf:
          - $ref: '#/components/schemas/SearchScope'
          - type: 'null'
        sessionId:
          type:
          - string
          - 'null'
          description: Only this session's messages.
        tag:
          type:
          - string
          - 'null'
          description: Only memories with this tag, and messages of sessions with it.
      additionalProperties: false
    SearchResult:
      type: object
      required:
      - hits
      - ranking
      - unembedded
      properties:
        hits:
          type: array
          items:
            $ref: '#/components/schemas/Hit'
          description: Best first.
        ranking:
          $ref: '#/components/schemas/Ranking'
        unembedded:
          type: integer
          description: How many of the user's texts still await a vector.
          minimum: 0
        degraded:
          type: string
          description: |-
            Why only what is hot was searched, or why the ranking is by keywords alone although a model
            is configured.
    SearchScope:
      type: string
      enum:
      - all
      - messages
      - memories
    Sent:
      type: object
      description: A stored message in the prompt, and what it costs there after any repair.
      required:
      - seq
      - tokens
      properties:
        seq:
          type: integer
          format: int32
          minimum: 0
        tokens:
          type: integer
          format: int32
          minimum: 0
    Session:
      type: object
      required:
      - sessionId
      - userId
      - title
      - tags
      - metadata
      - systemPrompt
      - summary
      - window
      - ttlSeconds
      - createdAt
      - lastActiveAt
      - expiresAt
      - archived
      - messageCount
      - tokenCount
      - byteCount
      - version
      - revision
      properties:
        sessionId:
          type: string
        userId:
          type: string
        title:
          type:
          - string
          - 'null'
        tags:
          type: array
          items:
            type: string
        metadata:
          type: object
        systemPrompt:
          type:
          - string
          - 'null'
        summary:
          oneOf:
          - $ref: '#/components/schemas/Summary'
          - type: 'null'
        window:
          $ref: '#/components/schemas/Window'
        ttlSeconds:
          $ref: '#/components/schemas/Ttl'
        createdAt:
          type: integer
          format: int64
          minimum: 0
        lastActiveAt:
          type: integer
          format: int64
          description: Moves on writes of messages only.
          minimum: 0
        expiresAt:
          type:
          - integer
          - 'null'
          format: int64
          minimum: 0
        archived:
          type: boolean
        messageCount:
          type: integer
          format: int32
          minimum: 0
        tokenCount:
          type: integer
          format: int64
          minimum: 0
        byteCount:
          type: integer
          format: int64
          minimum: 0
        version:
          type: string
          description: Opaque; changes with the transcript only.
        revision:
          type: string
          description: Opaque; changes with the fields that PATCH sets.
    SessionList:
      type: object
      required:
      - sessions
      - nextCursor
      properties:
        sessions:
          type: array
          items:
            $ref: '#/components/schemas/Session'
        nextCursor:
          type:
          - string
          - 'null'
        degraded:
          type: string
          description: Why sessions that only the archive has are left out.
    SessionPatch:
      type: object
      description: 'A JSON merge patch: an absent field stays, and `null` clears one or brings back its default.'
      properties:
        title:
          type:
          - string
          - 'null'
        tags:
          type:
          - array
          - 'null'
          items:
            type: string
        metadata:
          type:
          - object
          - 'null'
        systemPrompt:
          type:
          - string
          - 'null'
        window:
          oneOf:
          - $ref: '#/components/schemas/WindowPatch'
          - type: 'null'
        ttlSeconds:
          oneOf:
          - $ref: '#/components/schemas/Ttl'
          - type: 'null'
      additionalProperties: false
    SessionWithEntries:
      allOf:
      - $ref: '#/components/schemas/Session'
      - $ref: '#/components/schemas/EntryPage'
    Status:
      type: object
      required:
      - status
      properties:
        status:
          type: string
    Summary:
      type: object
      required:
      - text
      - throughSeq
      properties:
        text:
          type: string
        throughSeq:
          $ref: '#/components/schemas/u32'
          description: The last message that the text covers.
    Ttl:
      oneOf:
      - type: integer
        maximum: 4294967295
        minimum: 1
      - type: string
        enum:
        - never
      description: Seconds that a session lives after its last use.
    Unsummarized:
      type: object
      description: Messages that are left out, and that the summary does not cover.
      required:
      - fromSeq
      - throughSeq
      properties:
        fromSeq:
          type: integer
          format: int32
          minimum: 0
        throughSeq:
          type: integer
          format: int32
          minimum: 0
    Warning:
      type: object
      description: Something about the prompt that its caller should know.
      required:
      - code
      - detail
      properties:
        code:
          $ref: '#/components/schemas/WarningCode'
        detail:
          type: string
          description: For people. Its wording may change.
    WarningCode:
      type: string
      enum:
      - unknown_shape
    Window:
      type: object
      required:
      - maxMessages
      - maxTokens
      - overflow
      properties:
        maxMessages:
          type:
          - integer
          - 'null'
          format: int32
          description: While it is `null`, a context that has no `maxTokens` either takes 50 messages.
          minimum: 0
        maxTokens:
          type:
          - integer
          - 'null'
          format: int32
          minimum: 0
        overflow:
          $ref: '#/components/schemas/Overflow'
    WindowPatch:
      type: object
      properties:
        maxMessages:
          type:
          - integer
          - 'null'
          format: int32
          minimum: 1
        maxTokens:
          type:
          - integer
          - 'null'
          format: int32
          minimum: 1
        overflow:
          oneOf:
          - $ref: '#/components/schemas/Overflow'
          - type: 'null'
      additionalProperties: false
    WriteResult:
      type: object
      required:
      - ids
      - version
      - created
      - expiresAt
      properties:
        ids:
          type: array
          items:
            type: string
          description: The entry id of each message sent, in order.
        version:
          type: string
        created:
          type: boolean
          description: Whether this write created the session.
        expiresAt:
          type:
          - integer
          - 'null'
          format: int64
          minimum: 0
        context:
          $ref: '#/components/schemas/Context'
          description: If it was asked for.
        contextError:
          $ref: '#/components/schemas/Problem'
          description: In place of `context`, if that could not be made. The write stands.
    u32:
      type: integer
      format: int32
      minimum: 0
  securitySchemes:
    apiKey:
      type: http
      scheme: bearer
