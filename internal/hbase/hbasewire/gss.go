package hbasewire

import (
	"bytes"
	"crypto/hmac"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/etype"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// The header of a wrap token (RFC 4121, 4.2.6.2).
const (
	wrapID         = "\x05\x04"
	wrapHeaderSize = 16
	// wrapOverhead is at least what wrapping adds: two headers, a confounder and a checksum.
	wrapOverhead = 96

	fromAcceptor, sealed = 1, 2
)

var errForged = fmt.Errorf("%w: a Kerberos token fails its check", ErrMalformed)

// A gssContext is the client's half of a Kerberos session. One goroutine may wrap while another unwraps.
type gssContext struct {
	// opening is the token that presents the ticket.
	opening []byte
	key     []byte
	cipher  etype.EType

	sent, received uint64
	heard          bool
}

func newGSSContext(user *credentials.Credentials, ticket messages.Ticket, key types.EncryptionKey) (*gssContext, error) {
	aes := []int32{
		etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA1_96,
		etypeID.AES128_CTS_HMAC_SHA256_128, etypeID.AES256_CTS_HMAC_SHA384_192,
	}
	if !slices.Contains(aes, key.KeyType) {
		return nil, fmt.Errorf("the session key has encryption type %d, and only AES is supported", key.KeyType)
	}
	cipher, err := crypto.GetEtype(key.KeyType)
	if err != nil {
		return nil, err
	}
	authenticator, err := types.NewAuthenticator(user.Domain(), user.CName())
	if err != nil {
		return nil, err
	}
	// The checksum is no channel binding, and the wishes for the session (RFC 4121, 4.1.1).
	const bindingSize = 16
	const wishes = gssapi.ContextFlagReplay | gssapi.ContextFlagSequence | gssapi.ContextFlagConf | gssapi.ContextFlagInteg
	checksum := append(binary.LittleEndian.AppendUint32(nil, bindingSize), make([]byte, bindingSize)...)
	authenticator.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: binary.LittleEndian.AppendUint32(checksum, wishes)}

	request, err := messages.NewAPReq(ticket, key, authenticator)
	if err != nil {
		return nil, err
	}
	opening, err := openingToken(&request)
	return &gssContext{opening: opening, key: key.KeyValue, cipher: cipher, sent: uint64(authenticator.SeqNumber)}, err
}

func openingToken(request *messages.APReq) ([]byte, error) {
	mechanism, err := asn1.Marshal(asn1.ObjectIdentifier(gssapi.OIDKRB5.OID()))
	if err != nil {
		return nil, err
	}
	body, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	const requestID = "\x01\x00"
	return asn1.Marshal(asn1.RawValue{Class: asn1.ClassApplication, IsCompound: true, Bytes: slices.Concat(mechanism, []byte(requestID), body)})
}

// wrap returns a token with the data, which is signed, or also encrypted if seal is set.
func (g *gssContext) wrap(data []byte, seal bool) ([]byte, error) {
	header := binary.BigEndian.AppendUint64([]byte(wrapID+"\x00\xff\x00\x00\x00\x00"), g.sent)
	g.sent++
	if seal {
		header[2] = sealed
		_, secret, err := g.cipher.EncryptMessage(g.key, slices.Concat(data, header), keyusage.GSSAPI_INITIATOR_SEAL)
		return append(header, secret...), err
	}
	sum, err := g.cipher.GetChecksumHash(g.key, slices.Concat(data, header), keyusage.GSSAPI_INITIATOR_SEAL)
	binary.BigEndian.PutUint16(header[4:], uint16(len(sum)))
	return slices.Concat(header, data, sum), err
}

// unwrap checks a token from the server, and returns its data.
func (g *gssContext) unwrap(token []byte, mustSeal bool) (data []byte, err error) {
	if len(token) <= wrapHeaderSize || string(token[:2]) != wrapID || token[2]&fromAcceptor == 0 || mustSeal && token[2]&sealed == 0 {
		return nil, errForged
	}
	header, body := bytes.Clone(token[:wrapHeaderSize]), token[wrapHeaderSize:]
	extra, sequence := int(binary.BigEndian.Uint16(header[4:])), binary.BigEndian.Uint64(header[8:])
	if rotation := int(binary.BigEndian.Uint16(header[6:])) % len(body); rotation > 0 {
		body = slices.Concat(body[rotation:], body[:rotation])
	}
	clear(header[6:8])
	if header[2]&sealed != 0 {
		data, err = g.unseal(header, body, extra)
	} else {
		data, err = g.verify(header, body, extra)
	}
	// Without mutual authentication the server's first number is its own choice.
	if err != nil || g.heard && sequence != g.received+1 {
		return nil, errForged
	}
	g.heard, g.received = true, sequence
	return data, nil
}

func (g *gssContext) unseal(header, body []byte, padding int) ([]byte, error) {
	if len(body) < g.cipher.GetConfounderByteSize()+padding+wrapHeaderSize+g.cipher.GetHMACBitLength()/8 {
		return nil, errForged
	}
	plain, err := g.cipher.DecryptMessage(g.key, body, keyusage.GSSAPI_ACCEPTOR_SEAL)
	if err != nil || !bytes.HasSuffix(plain, header) {
		return nil, errForged
	}
	return plain[:len(plain)-wrapHeaderSize-padding], nil
}

func (g *gssContext) verify(header, body []byte, sumSize int) ([]byte, error) {
	if sumSize > len(body) {
		return nil, errForged
	}
	data, claimed := body[:len(body)-sumSize], body[len(body)-sumSize:]
	clear(header[4:6])
	sum, err := g.cipher.GetChecksumHash(g.key, slices.Concat(data, header), keyusage.GSSAPI_ACCEPTOR_SEAL)
	if err != nil || !hmac.Equal(sum, claimed) {
		return nil, errForged
	}
	return data, nil
}
