package e2e

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gate/gate/internal/rig"
)

func TestRESTRefusesBadBodiesAndChangesNothing(t *testing.T) {
	type fields = map[string]any
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		c := start().as("slow")
		c.post(restClaim, restKeyK).is(200, restNew)
		held := c.post(restQuota, `{"userId":"u","estimatedInputTokens":10}`).field("reservationId")

		for path, route := range map[string]struct{ required, optional fields }{
			restCheck:         {fields{"key": "k"}, fields{"cost": 1, "profile": "slow", "endpoint": "e"}},
			restClaim:         {fields{"idempotencyKey": "other"}, fields{"ttl": 60, "requestBody": "b"}},
			restComplete("k"): {fields{"statusCode": 200, "body": "b"}, fields{"headers": fields{}, "claimId": nil}},
			restFail("k"):     {nil, fields{"claimId": nil}},
			restQuota:         {fields{"userId": "u", "estimatedInputTokens": 1}, fields{"agentId": "a", "orgId": "o", "estimatedOutputTokens": 1}},
			restReconcile:     {fields{"reservationId": held, "actualInputTokens": 1, "actualOutputTokens": 1}, nil},
		} {
			good := fields{}
			maps.Copy(good, route.required)
			maps.Copy(good, route.optional)
			for _, body := range []string{"{", "key=k", restJSON(good) + "x", restJSON(good) + "{}", `{"a":"\ud800"}`, "{\"a\":\"\xff\"}"} {
				c.post(path, body).isError(400, "invalid_request", "<text>")
			}
			if route.required != nil {
				c.post(path, "").isError(400, "invalid_request", "<text>")
			}
			for _, body := range []string{"null", "[]", `"text"`, "7"} {
				c.post(path, body).isError(422, "invalid_request", ". must be an object")
			}
			for field := range good {
				restTryField(c, path, good, field, route.required[field] != nil)
			}
		}
		c.post(restComplete("k"), `{"statusCode":200,"body":"","headers":{"A":"b","C":null}}`).
			isError(422, "invalid_request", ".headers.C must be a string")

		c.post(restCheck, `{"key":"k"}`).is(200, restAllowed(4, 5))
		c.post(restClaim, restKeyK).is(202, restInProgress)
		assert.Equal(t, "new", c.post(restClaim, `{"idempotencyKey":"other"}`).field("status"))
		c.post(restQuota, `{"userId":"u","estimatedInputTokens":0}`).is(200, restReserved(`{"user":999990}`))
	})
}

// restTryField spoils one field of a good body in each way that it can be.
func restTryField(c restClient, path string, good map[string]any, field string, required bool) {
	c.t.Helper()
	with := func(name string, value any) restAnswer {
		body := maps.Clone(good)
		delete(body, field)
		body[name] = value
		return c.post(path, restJSON(body))
	}
	if required {
		with(field, nil).isError(422, "invalid_request", "."+field+" is required")
		with(strings.ToUpper(field), good[field]).isError(422, "invalid_request", "."+field+" is required")
	}

	wrong := []any{true, []string{"secret"}, 777.5}
	if _, whole := good[field].(int); whole {
		wrong = append(wrong, "777", 7.77e30)
	}
	for _, value := range wrong {
		message := with(field, value).isError(422, "invalid_request", "<text>").field("message")
		assert.Regexp(c.t, `^\.`+field+` must be (a string|an object|a whole number that fits in 64 bits)$`, message)
	}
	if field == "key" || strings.HasSuffix(field, "Key") || strings.HasSuffix(field, "Id") {
		with(field, "").isError(400, "validation_error", field+" must not be empty")
		with(field, strings.Repeat("é", 2049)).isError(400, "validation_error", field+" must be at most 4096 bytes")
	}
}

func TestRESTKeysMeanTheSameInABodyAndInAPath(t *testing.T) {
	restOnEachStore(t, func(t *testing.T, start restStarter) {
		c := start().as("slow")
		long := strings.Repeat("/", 4095)
		for _, key := range []string{
			"a/b", "a%2Fb", "a%252Fb", "a%b", "100%", "a b", "a+b", "a%20b", " a", "a", "A", "a?b#c", "a;b=c", `a\b`, "{key}", "*",
			".", "..", "../a", "/", "//", "a.json", "check", "k/complete", "a\x00b", "a\r\nb", `"`, "<b>",
			"é", "e\u0301", "ключ/鍵/مفتاح", "😀", "\uFFFD", "\uFEFFa", long + "1", long + "2",
		} {
			quoted := restJSON(key)
			c.post(restCheck, `{"key":`+quoted+`}`).is(200, restAllowed(4, 5))
			c.get(restStatus+restSegment(key)).is(200, `{"key":`+quoted+`,"tokensRemaining":4,"limit":5,"resetAt":"<time>"}`)
			for _, path := range []string{restFail(key), restComplete(key)} {
				assert.Equal(t, "new", c.post(restClaim, `{"idempotencyKey":`+quoted+`}`).field("status"))
				assert.Equal(t, key, c.post(path, restResponse).has(200).field("idempotencyKey"))
			}
		}
		for segment, key := range map[string]string{"%61": "a", "a%2fb": "a/b", "a%2Bb": "a+b", "..": ".."} {
			c.get(restStatus+segment).is(200, `{"key":"`+key+`","tokensRemaining":4,"limit":5,"resetAt":"<time>"}`)
		}
		for _, segment := range []string{"%FF", "%ED%A0%80"} {
			c.get(restStatus+segment).isError(400, "validation_error", "key must be valid UTF-8")
		}
		c.get(restStatus+strings.Repeat("a", 4097)).isError(400, "validation_error", "key must be at most 4096 bytes")
		c.post(restFail(""), "").isError(400, "validation_error", "key must not be empty")
	})
}

// restDial sends the start of a request, as no HTTP client would leave it.
func restDial(t *testing.T, gate *rig.Gate, sent string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", gate.RESTAddr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = io.WriteString(conn, sent)
	require.NoError(t, err)
	return conn
}

func restHead(path, framing string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: gate\r\nX-Api-Key: premium\r\n%s\r\n\r\n", path, framing)
}

func restAnswerOn(t *testing.T, conn net.Conn, path string) restAnswer {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	answer := restAnswer{Reply: rig.Reply{Status: response.StatusCode, Header: response.Header, Body: string(body)}, t: t, about: path}
	answer.validate(http.MethodPost, path)
	return answer
}

func TestRESTRefusesALargeBodyBeforeItIsSent(t *testing.T) {
	c := restStart(t)
	for path, want := range map[string]struct {
		limit int
		code  string
	}{
		restCheck: {1 << 20, "request_too_large"}, restClaim: {16 << 20, "request_too_large"}, restComplete("k"): {16 << 20, "response_too_large"},
	} {
		conn := restDial(t, c.gate, restHead(path, fmt.Sprint("Content-Length: ", want.limit+1)))
		restAnswerOn(t, conn, path).isError(413, want.code, fmt.Sprintf("The body must be at most %d bytes", want.limit))
	}
	endless := restDial(t, c.gate, restHead(restCheck, "Transfer-Encoding: chunked")+"100001\r\n"+strings.Repeat(" ", 1<<20+1)+"\r\n")
	restAnswerOn(t, endless, restCheck).isError(413, "request_too_large", "<text>")

	chunked := restDial(t, c.gate, restHead(restCheck, "Transfer-Encoding: chunked")+"6\r\n{\"key\"\r\n5\r\n:\"k\"}\r\n0\r\n\r\n")
	restAnswerOn(t, chunked, restCheck).is(200, restAllowed(999, 1000))
	c.post(restCheck, `{"key":"full"}`+strings.Repeat(" ", 1<<20-14)).is(200, restAllowed(999, 1000))
}

func TestRESTSlowClientsTimeOut(t *testing.T) {
	c := restStart(t, rig.Env{"SERVER_CLIENT_TIMEOUT": "2s"})
	headless := restDial(t, c.gate, "POST "+restCheck+" HTTP/1.1\r\n")
	bodiless := restDial(t, c.gate, restHead(restCheck, "Content-Length: 50")+`{"key":"k"}`)

	restAnswerOn(t, bodiless, restCheck).isError(408, "request_timeout", "The body did not arrive in time")
	_, err := io.ReadAll(headless)
	assert.NoError(t, err, "Gate should have closed the connection")
}
