package render

import (
	"bytes"
	"strings"
	"testing"

	"github.com/policyagent/policy-agent/pkg/template/redact"
)

func newDecryption() *Decryption {
	return &Decryption{Key: bytes.Repeat([]byte{1}, 32), IV: bytes.Repeat([]byte{2}, 16)}
}

func mustEncrypt(text string) string {
	encrypted, err := (&Encryption{newDecryption().Key, newDecryption().IV}).Encrypt(text)
	if err != nil {
		panic(err)
	}
	return encrypted
}

func containsPassword(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(text, "hunter") || strings.Contains(text, "zebra") ||
		strings.Contains(text, strings.ToLower(encodeBase64(password)[:8]))
}

func TestDecryption(t *testing.T) {
	const hello = "$ocm_encrypted:9WNzejdq++0oInQlWn/KvQ=="
	key, iv, other := newDecryption().Key, newDecryption().IV, bytes.Repeat([]byte{3}, 32)
	for _, c := range []struct {
		decryption      *Decryption
		value, expected string
	}{
		{newDecryption(), hello, "hello world"},
		{newDecryption(), `{{ "` + hello + `" | upper }}`, "HELLO WORLD"},
		{newDecryption(), mustEncrypt("{{ 1 }}"), "{{ 1 }}"},
		{newDecryption(), mustEncrypt("123"), "123"},
		{nil, hello, hello},
		{&Decryption{other, key, iv}, hello, "hello world"},
		{&Decryption{other, nil, iv}, hello, "decryption of " + hello + " failed: invalid PCKS7 padding: the padding length is invalid"},
		{newDecryption(), "$ocm_encrypted:YWJj",
			"decryption of $ocm_encrypted:YWJj failed: the encrypted value is not a whole number of AES blocks"},
		{&Decryption{key[:5], nil, iv}, hello, `The "policy-encryption-key" Secret contains an invalid AES key`},
		{&Decryption{key, nil, iv[:5]}, hello,
			`The "policy.open-cluster-management.io/encryption-iv" annotation value is not a valid initialization vector`},
	} {
		out, err := renderSource(object{"v": c.value}, Options{Decryption: c.decryption}, nil, Target{})
		if err != nil && err.Error() != c.expected ||
			err == nil && (out.Value.(object)["v"] != c.expected || out.Secrets.IsSensitive() != (c.decryption != nil)) {
			t.Errorf("%s: got %v, %v; expected %s", c.value, out, err, c.expected)
		}
	}
}

func TestLoadDecryption(t *testing.T) {
	r := newClusterReader(newManifest("v1", "Secret", "ns", EncryptionKeySecret, nil, "data", object{"key": "YQ==", "previousKey": "Yg=="}))
	for _, c := range [][3]string{
		{"ns", "", "null"},
		{"ns", "Yw==", `{"Key":"YQ==","PreviousKey":"Yg==","IV":"Yw=="}`},
		{"ns", "!", `the policy annotation of "policy.open-cluster-management.io/encryption-iv" is not Base64: ` +
			`illegal base64 data at input byte 0`},
		{"x", "Yw==", `failed to get the encryption key from Secret x/policy-encryption-key: secrets "policy-encryption-key" not found`},
	} {
		d, err := LoadDecryption(t.Context(), r, c[0], c[1])
		if err != nil && err.Error() != c[2] || err == nil && encodeJSON(d) != c[2] {
			t.Errorf("got %v, %v; expected %s", d, err, c[2])
		}
	}
}

func TestHubEncrypts(t *testing.T) {
	spec, _, err := renderHubSpec(object{"a": `{{hub fromSecret "" "login" "pw" hub}}`, "b": `{{hub copySecretData "" "login" hub}}`,
		"c": `{{hub "x" | protect hub}}`, "d": `{{hub "" | protect hub}}`}, newClusterReader(),
		HubTarget{Encryption: &Encryption{newDecryption().Key, newDecryption().IV}})
	secret := mustEncrypt(encodeBase64(password))
	expected := (object{"a": secret, "b": object{"pw": secret}, "c": mustEncrypt("x"), "d": ""})
	if err != nil || encodeJSON(spec) != encodeJSON(expected) {
		t.Errorf("got %v, %v", spec, err)
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	live := object{"apiVersion": "v1", "kind": "Secret", "data": object{"pw": encodeBase64(password)}}
	for _, origin := range []string{
		`fromSecret "ns" "login" "pw" | b64dec`,
		`(lookup "v1" "Secret" "ns" "login").data.pw | b64dec`,
		`(first (lookup "v1" "Secret" "" "").items).data.pw | b64dec`,
		`(copySecretData "ns" "login" | fromJson).pw | b64dec`,
		`.Object.data.pw | b64dec`,
		`"` + mustEncrypt(password) + `"`,
	} {
		for _, use := range []string{
			`{{ fail $s }}`, `{{ printf "bad: %q" ($s | upper) | fail }}`, `{{ $s | lower | mustToDate "2006" }}`,
			`{{ range upper $s }}{{ end }}`, `{{ fromConfigMap "ns" (upper $s) "k" }}`, `{{ lookup "v1" "Node" "" "" (print $s "=(") }}`,
			`{{ lookup (print "a/b/" $s) "Node" "" "" }}`, `{{ eq (list $s) (list $s) }}`, `{{ mustRegexMatch (print "(" (upper $s)) "" }}`,
			`{{ fromYaml (print "*" $s) }}`, `*{{ upper $s }}`, `!!int {{ $s }}`, `{ {{ $s }}: 1, {{ $s }}: 2 }`,
		} {
			_, err := renderSource("{{ $s := "+origin+" }}\nv: "+use, Options{Decryption: newDecryption()}, newClusterReader(),
				Target{HasName: true, Object: live})
			if err == nil || containsPassword(err.Error()) {
				t.Errorf("%s, %s: got %v", origin, use, err)
			}
		}
	}
}

func TestErrorsRedactSecretDefinitions(t *testing.T) {
	const broken = `{{ fromConfigMap "ns" "missing" "k" }}`
	newSecret := func(value any) object {
		return object{"apiVersion": "v1", "kind": "Secret", "stringData": object{"a": value, "b": broken}}
	}
	for _, src := range []any{
		newSecret(password), newSecret("x\n" + password), newSecret(password + "{{ 1 }}"), newSecret(`{{ "` + password + `" | b64enc }}`),
		newSecret(`{{ "` + password + `" | mustToDate "2006" }}`), newSecret("{{" + password), newSecret(`Zebra{{hunter2}}`),
		object{"kind": "ManifestWork", "manifests": []any{newSecret(password)}},
		object{"kind": "ConfigMap", "data": object{"a": encodeJSON(newSecret(password)), "b": broken}},
		"- objectDefinition:\n    kind: Secret\n    stringData:\n      a: " + password + "\n      b: " + broken,
		"- data:\n    a: |\n      x\n      " + password + ": y\n{{ if 1 }}\n    c: '" + password +
			"'\n{{ end }}\n  kind: \"Secret\"\n" + broken,
		"- kind: ConfigMap\n- kind: {{ \"Secret\" }}\n  stringData: {a: " + password + ",\n b: " + password + "}\n" + broken,
		"{{ $p := \"" + password + "\" }}\n- kind: Secret\n  data:\n    a: {{ $p | b64enc }}\n" + broken,
		"- kind: Secret\n  stringData:\n    a: *" + password + "\n{{ \"\" }}",
		encodeJSON([]any{newSecret(password)}),
	} {
		if _, err := renderWithDefaults(src); err == nil || containsPassword(err.Error()) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := ParseRaw("- kind: Secret\n  stringData:\n    a: *" + password); err == nil || containsPassword(err.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestErrorsKeepPublicText(t *testing.T) {
	const raw = "- kind: ConfigMap\n  data:\n    a: shown\n" +
		"- kind: Secret\n  data:\n    b: '{{ fromSecret \"ns\" \"x\" \"b\" }}'\n  type: Opaque\n"
	expected := "failed to resolve the template " + raw + `: template: tmpl:6:11: executing "tmpl" at <fromSecret "ns" "x" "b">: ` +
		`error calling fromSecret: failed to get the secret x from ns: secrets "x" not found`
	if _, err := renderWithDefaults(raw); err == nil || err.Error() != expected {
		t.Errorf("actual   %v\nexpected %s", err, expected)
	}
}

func TestOutputSecretsCoverTransformedValues(t *testing.T) {
	out, err := renderSource(object{"kind": "Pod", "name": "{{ .ObjectName }}",
		"v": `x-{{ fromSecret "ns" "login" "pw" | b64dec | upper }}`},
		Options{}, newClusterReader(), Target{Name: "web", HasName: true})
	actual := out.Secrets.RedactText(`Pod "web": "x-HUNTER2-ZEBRA", HUNTER2-ZEBRA, ` + password)
	if expected := `Pod "web": "[redacted]", [redacted], [redacted]`; err != nil || actual != expected {
		t.Errorf("got %s, %v", actual, err)
	}
	if out, err := renderWithDefaults(`{{ len (lookup "v1" "Secret" "ns" "none") }}`); err != nil || out.Secrets.IsSensitive() {
		t.Errorf("an absent Secret: got %v, %v", out, err)
	}
}

func TestHubSecretsAreInherited(t *testing.T) {
	spec, o, err := renderHubSpec(object{"a": `{{hub fromSecret "ns" "login" "pw" | b64dec | upper hub}}`,
		"b": `{{ if .ObjectName }}{{ fail "{{hub fromSecret "ns" "login" "pw" hub}}" }}{{ end }}`}, newClusterReader(), HubTarget{})
	if err != nil {
		t.Fatal(err)
	}
	out, err := renderSource(spec, o, nil, Target{HasName: true})
	if err != nil || containsPassword(out.Secrets.RedactText(encodeJSON(out.Value))) {
		t.Errorf("got %v, %v", out, err)
	}
	if _, err := renderSource(spec, o, nil, Target{Name: "n", HasName: true}); err == nil || containsPassword(err.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestErrorsQuoteNoSecretSubstring(t *testing.T) {
	const manifest = `{"kind": "Secret", "data": {"a": "b"}, "note": "` + password + `"}`
	const broken = `{{ fromConfigMap "ns" "missing" "k" }}`
	for _, c := range []struct {
		src   any
		known string
	}{
		// The parser truncates a token, or quotes only the word that it rejects.
		{object{"kind": "Secret", "stringData": object{"a": `{{ if 1 }}{{ end "` + password + `" }}`}}, ""},
		{`{{ if 1 }}{{ end "` + password + `" }}`, password},
		{`{{ hunter2 zebra }}`, "hunter2 zebra"},
		// Redacting the data of a Secret definition removes a substring of the known value.
		{"a: '" + manifest + "'\nb: " + broken, manifest},
		{object{"a": manifest, "b": broken}, manifest},
		// A known value may be the word that identifies a Secret definition.
		{"- kind: Secret\n  stringData:\n    a: " + password + "\n" + broken, "Secret"},
	} {
		var o Options
		if c.known != "" {
			o.Secrets = redact.FromValues(c.known)
		}
		if _, err := renderSource(c.src, o, newClusterReader(), Target{}); err == nil || containsPassword(err.Error()) {
			t.Errorf("got %v", err)
		}
	}
	_, err := renderSource(`{{ misspelled "`+password+`" }}`, Options{Secrets: redact.FromValues(password)}, nil, Target{})
	if err == nil || !strings.HasSuffix(err.Error(), `function "misspelled" not defined`) {
		t.Errorf("public function name: got %v", err)
	}
}
