package render

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	encryptedPrefix = "$ocm_encrypted:"

	// EncryptionKeySecret is the Secret, in a policy's namespace, that holds its keys.
	EncryptionKeySecret = "policy-encryption-key"

	errInvalidKey = constantError(`The "` + EncryptionKeySecret + `" Secret contains an invalid AES key`)
	errInvalidIV  = constantError(`The "` + v1.EncryptionIVAnnotation + `" annotation value is not a valid initialization vector`)
)

var encryptedValue = compileLazily(`\$ocm_encrypted:[a-zA-Z0-9+/]+=*`)

// Decryption holds the AES keys and initialization vector that decrypt values. PreviousKey may be empty.
type Decryption struct{ Key, PreviousKey, IV []byte }

// Encryption holds the AES key and initialization vector that encrypt values.
type Encryption struct{ Key, IV []byte }

// LoadDecryption reads the keys from the EncryptionKeySecret in policyNamespace. It returns
// nil if ivAnnotation is empty. Key and IV lengths are checked when a template is compiled.
func LoadDecryption(ctx context.Context, r objects.Reader, policyNamespace, ivAnnotation string) (*Decryption, error) {
	if ivAnnotation == "" {
		return nil, nil
	}
	iv, err := base64.StdEncoding.DecodeString(ivAnnotation)
	if err != nil {
		return nil, fmt.Errorf("the policy annotation of %q is not Base64: %w", v1.EncryptionIVAnnotation, err)
	}
	secret, err := getRequiredObject(ctx, r, "Secret", objects.Key{Namespace: policyNamespace, Name: EncryptionKeySecret})
	if err != nil {
		return nil, fmt.Errorf("failed to get the encryption key from Secret %s/%s: %w", policyNamespace, EncryptionKeySecret, err)
	}
	decodeKey := func(name string) []byte {
		decoded, err := base64.StdEncoding.DecodeString(getDataValue(secret, name))
		if err != nil {
			return nil
		}
		return decoded
	}
	return &Decryption{Key: decodeKey("key"), PreviousKey: decodeKey("previousKey"), IV: iv}, nil
}

func newCipher(key, iv []byte) (cipher.Block, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, errInvalidKey
	}
	if len(iv) != aes.BlockSize {
		return nil, errInvalidIV
	}
	return block, nil
}

// decryptAll maps each encrypted value in text to its plaintext.
func (d *Decryption) decryptAll(text string) (map[string]string, error) {
	if d == nil {
		return nil, nil
	}
	current, err := newCipher(d.Key, d.IV)
	if err != nil {
		return nil, err
	}
	previous, _ := newCipher(d.PreviousKey, d.IV) // An invalid PreviousKey is ignored.
	plaintexts := map[string]string{}
	for _, value := range encryptedValue().FindAllString(text, -1) {
		decrypted, err := decryptValue(current, d.IV, value)
		// A wrong key yields valid padding with probability 1/256, but almost never valid UTF-8 as well.
		if previous != nil && (err != nil || !utf8.ValidString(decrypted)) {
			fallbackText, fallbackErr := decryptValue(previous, d.IV, value)
			if fallbackErr == nil && (err != nil || utf8.ValidString(fallbackText)) {
				decrypted, err = fallbackText, nil
			}
		}
		if err != nil {
			return nil, fmt.Errorf("decryption of %s failed: %w", value, err)
		}
		plaintexts[value] = decrypted
	}
	return plaintexts, nil
}

func decryptValue(block cipher.Block, iv []byte, value string) (string, error) {
	data, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(value, encryptedPrefix))
	if err != nil {
		return "", fmt.Errorf("the encrypted string is invalid base64: %w", err)
	}
	if len(data) == 0 || len(data)%aes.BlockSize != 0 {
		return "", errors.New("the encrypted value is not a whole number of AES blocks")
	}
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(data, data)
	padding := int(data[len(data)-1])
	if padding == 0 || padding > aes.BlockSize {
		return "", errors.New("invalid PCKS7 padding: the padding length is invalid")
	}
	text, ok := bytes.CutSuffix(data, bytes.Repeat([]byte{byte(padding)}, padding))
	if !ok {
		return "", errors.New("invalid PCKS7 padding: not all the padding bytes match")
	}
	return string(text), nil
}

// Encrypt returns the $ocm_encrypted: form of text, or "" if text is empty.
func (e *Encryption) Encrypt(text string) (string, error) {
	block, err := newCipher(e.Key, e.IV)
	if err != nil || text == "" {
		return "", err
	}
	padding := aes.BlockSize - len(text)%aes.BlockSize
	data := append([]byte(text), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCBCEncrypter(block, e.IV).CryptBlocks(data, data)
	return encryptedPrefix + base64.StdEncoding.EncodeToString(data), nil
}

func (r *run) protect(text string) (string, error) {
	if r.encryption == nil {
		return "", constantError("the protect template function is not enabled in this mode")
	}
	return r.encryption.Encrypt(text)
}
